"""What runs inside the simulator: its main loop, the stream endpoints and the cocotb test."""
