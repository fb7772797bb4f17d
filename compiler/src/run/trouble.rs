//! The ways in which a server's run fails.

use humantime::format_duration;
use std::process::ExitStatus;
use std::time::Duration;

/// Each `output` is the end of the client's.
pub enum Trouble {
    NeverListened {
        port: u16,
        timeout: Duration,
    },
    /// There is no port to watch, and the client failed in every try.
    NeverAnswered {
        timeout: Duration,
        output: String,
    },
    EndedEarly(ExitStatus),
    Died {
        status: ExitStatus,
        output: String,
    },
    ClientFailed {
        status: ExitStatus,
        output: String,
    },
    ClientHung {
        timeout: Duration,
        output: String,
    },
}

impl Trouble {
    pub fn is_timeout(&self) -> bool {
        use Trouble::*;
        matches!(self, NeverListened { .. } | NeverAnswered { .. } | ClientHung { .. })
    }

    /// What happened, with the output that explains it, and the next step.
    pub fn explain(&self, server_output: &str) -> String {
        let (what, client_output, advice) = match self {
            Self::NeverListened { port, timeout } => (
                format!(
                    "never got ready: nothing listened on port {port} within {}",
                    format_duration(*timeout)
                ),
                "",
                "Make it listen on {port} at a loopback address, or raise --timeout",
            ),
            Self::NeverAnswered { timeout, output } => (
                format!(
                    "never got ready: its client failed in every try for {}",
                    format_duration(*timeout)
                ),
                &**output,
                "Make sure that the client reaches it, or raise --timeout",
            ),
            Self::EndedEarly(status) => (
                format!("ended before it was ready ({status})"),
                "",
                "Make sure that it serves with these arguments, or leave the client out",
            ),
            Self::Died { status, output } => (
                format!("died while its client ran ({status})"),
                &**output,
                "Make sure that it can answer this client",
            ),
            Self::ClientFailed { status, output } => (
                format!("was ready, but its client failed ({status})"),
                &**output,
                "If the server listens before it can answer, make the client wait",
            ),
            Self::ClientHung { timeout, output } => (
                format!("had a client that was still running after {}", format_duration(*timeout)),
                &**output,
                "Give it a client that ends, or raise --timeout",
            ),
        };
        let quote = |whose, output: &str| match output {
            "" => String::new(),
            _ => format!("\nThe {whose} wrote:{output}"),
        };
        let quotes = quote("server", server_output) + &quote("client", client_output);
        format!("{what}.{quotes}\n{advice}")
    }
}
