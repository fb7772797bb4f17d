//! What this machine, or the container that we run in, allows.

use rustix::process::{Resource, getrlimit};
use std::fs;
use std::path::Path;

/// The bytes of memory that all our processes can have together.
pub fn memory() -> u64 {
    // SAFETY: `sysconf` takes no pointer.
    let [pages, size] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let physical = (pages * size).try_into().unwrap_or(0);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(physical, |limit| limit.min(physical))
}

/// The lowest limit on memory among these control groups and their parents.
fn group_limit(groups: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (tree, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_owned(), "memory.max", group),
            [_, "memory", group] => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => return None,
        };
        let read =
            |it: &Path| fs::read_to_string(tree.join(it).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit_of).min()
}

/// How many files this process can have open.
pub fn descriptors() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[test]
fn a_parent_groups_limit_holds_for_its_children() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("pod/job")).unwrap();
    fs::write(root.path().join("pod/memory.max"), "4096\n").unwrap();
    fs::write(root.path().join("pod/job/memory.max"), "max\n").unwrap();
    assert_eq!(group_limit("0::/pod/job\n", root.path()), Some(4096));
    assert_eq!(group_limit("0::/\n", root.path()), None);
}
