//! The `embed` example with the fixture's ways to set up, so that one executable is also the peer.

#[path = "../../examples/burn/src/bin/embed/bert.rs"]
mod bert;
#[path = "../../examples/burn/src/bin/embed/command.rs"]
mod command;
#[path = "../programs/fixture/setup.rs"]
mod setup;

fn main() -> anyhow::Result<()> {
    let _kernels = setup::set_up();
    command::run()
}
