"""`sedgen hls` and `sedgen report`: an hls4ml project, its checks, and its figures beside the RTL's."""
