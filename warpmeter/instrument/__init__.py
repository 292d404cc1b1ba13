"""How it is measured: devices, timers, sampling and sensors. Nothing here needs pytest."""
