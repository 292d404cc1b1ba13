"""What the hardware should do: datasheets and theoretical peaks. Nothing here knows a run."""
