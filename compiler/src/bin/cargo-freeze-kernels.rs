//! The same command, as `cargo freeze-kernels`.

fn main() -> std::process::ExitCode {
    // Cargo passes the subcommand's name first.
    let args =
        std::env::args_os().enumerate().filter(|(n, arg)| *n != 1 || arg != "freeze-kernels");
    freeze_kernels::main(args.map(|(_, arg)| arg))
}
