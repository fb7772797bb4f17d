fn main() -> std::io::Result<()> {
    frozen_kernels_adapter::write_sources()
}
