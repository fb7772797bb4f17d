//! The loopback port that `{port}` stands for.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::sync::Mutex;
use std::time::Duration;

pub const NAME: &str = "port";
const CONNECTING: Duration = Duration::from_millis(100);

/// The system takes these for free until their servers listen, which may be minutes away.
static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());

pub struct Port(u16);

impl Port {
    pub fn free() -> io::Result<Self> {
        loop {
            let number = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            if TAKEN.lock().unwrap().insert(number) {
                return Ok(Self(number));
            }
        }
    }

    pub fn number(&self) -> u16 {
        self.0
    }

    /// A server that binds `localhost` may get either address.
    pub fn accepts(&self) -> bool {
        let connect = |host| TcpStream::connect_timeout(&(host, self.0).into(), CONNECTING).is_ok();
        [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].into_iter().any(connect)
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        TAKEN.lock().unwrap().remove(&self.0);
    }
}
