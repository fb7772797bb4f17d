//! The end of a program's output, which explains a failure. The rest is not kept.

use crate::Error;
use std::io::{self, PipeWriter, Read};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const KEPT: usize = 4096;
/// A daemon that has left the run may hold the pipe open for ever.
const MAX_PIPE_WAIT: Duration = Duration::from_secs(2);

pub struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    /// Closes at the end of the output.
    ended: Receiver<()>,
}

impl Tail {
    /// Takes both outputs of `command`.
    pub fn of(command: &mut Command) -> Result<Self, Error> {
        let tail = Self::new().and_then(|(tail, pipe)| {
            command.stdout(pipe.try_clone()?).stderr(pipe);
            Ok(tail)
        });
        tail.map_err(Error::io("run", command.get_program().as_ref()))
    }

    /// A tail, and the pipe that leads to it.
    fn new() -> io::Result<(Self, PipeWriter)> {
        let ((mut reader, writer), (reading, ended)) = (io::pipe()?, mpsc::channel());
        let tail = Self { bytes: Arc::default(), ended };
        let bytes = tail.bytes.clone();
        std::thread::Builder::new().spawn(move || {
            let (_reading, mut buffer) = (reading, vec![0; 64 << 10]);
            while let Ok(len @ 1..) = reader.read(&mut buffer) {
                let mut bytes = bytes.lock().unwrap();
                bytes.extend(&buffer[..len]);
                let excess = bytes.len().saturating_sub(KEPT);
                bytes.drain(..excess);
            }
        })?;
        Ok((tail, writer))
    }

    /// The last lines, to follow a message.
    pub fn quoted(self) -> String {
        let _ = self.ended.recv_timeout(MAX_PIPE_WAIT);
        let bytes = self.bytes.lock().unwrap();
        String::from_utf8_lossy(&bytes).lines().map(|line| format!("\n| {line}")).collect()
    }
}
