//! The processes that one run has started.

use frozen_kernels_host::session::Session;
use procfs_core::FromRead;
use procfs_core::process::Stat;
use std::fs;

pub struct Member {
    pub pid: u32,
    pub name: String,
}

/// The living processes in `group`, and the daemons that have left it but keep the session's variable.
pub fn members(group: u32, session: &Session) -> Vec<Member> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| member(pid, group, session)).collect()
}

fn member(pid: u32, group: u32, session: &Session) -> Option<Member> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    let is_ours = stat.pgrp as u32 == group || names_session(pid, session);
    (stat.state != 'Z' && is_ours).then_some(Member { pid, name: stat.comm })
}

fn names_session(pid: u32, session: &Session) -> bool {
    let folder = session.dir().as_os_str().as_encoded_bytes();
    let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    environment.split(|&byte| byte == 0).any(|variable| variable.ends_with(folder))
}
