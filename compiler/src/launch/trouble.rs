//! The ways in which a server's run fails.

use super::signals;
use humantime::format_duration;
use std::process::ExitStatus;
use std::time::Duration;

pub struct Trouble {
    pub kind: Kind,
    pub timeout: Duration,
    /// The end of what the client wrote.
    pub client_output: String,
}

#[derive(Clone, Copy)]
pub enum Kind {
    NeverListened {
        port: u16,
    },
    /// There is no port to watch, and the client failed in every try.
    NeverAnswered,
    EndedEarly(ExitStatus),
    Died(ExitStatus),
    ClientFailed(ExitStatus),
    ClientHung,
}

impl Trouble {
    pub fn is_timeout(&self) -> bool {
        matches!(self.kind, Kind::NeverListened { .. } | Kind::NeverAnswered | Kind::ClientHung)
    }

    /// How the server ended, if it did so by itself.
    pub fn server_status(&self) -> Option<ExitStatus> {
        match self.kind {
            Kind::EndedEarly(status) | Kind::Died(status) => Some(status),
            _ => None,
        }
    }

    /// What happened, with the output that explains it, and the next step.
    pub fn explain(&self, server_output: &str) -> String {
        let timeout = format_duration(self.timeout);
        let (what, advice) = match self.kind {
            Kind::NeverListened { port } => (
                format!("never got ready: nothing listened on port {port} within {timeout}"),
                "Make it listen on {port} at a loopback address, or raise --timeout",
            ),
            Kind::NeverAnswered => (
                format!("never got ready: its client failed in every try for {timeout}"),
                "Make sure that the client reaches it, or raise --timeout",
            ),
            Kind::EndedEarly(status) => (
                format!("ended before it was ready ({status})"),
                "Make sure that it serves with these arguments, or leave the client out",
            ),
            Kind::Died(status) => (
                format!("died while its client ran ({status})"),
                "Make sure that it can answer this client",
            ),
            Kind::ClientFailed(status) => (
                format!("was ready, but its client failed ({status})"),
                "If the server listens before it can answer, make the client wait",
            ),
            Kind::ClientHung => (
                format!("had a client that was still running after {timeout}"),
                "Give it a client that ends, or raise --timeout",
            ),
        };
        let advice = self.server_status().and_then(signals::likely_cause).unwrap_or(advice);
        let quote = |whose, output: &str| match output {
            "" => String::new(),
            _ => format!("\nThe {whose} wrote:{output}"),
        };
        let quotes = quote("server", server_output) + &quote("client", &self.client_output);
        format!("{what}.{quotes}\n{advice}")
    }
}
