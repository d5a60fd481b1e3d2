"""cocotb benches and their runners."""
