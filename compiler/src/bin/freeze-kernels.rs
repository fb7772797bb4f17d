//! The `freeze-kernels` command.

fn main() -> std::process::ExitCode {
    freeze_kernels::main(std::env::args_os())
}
