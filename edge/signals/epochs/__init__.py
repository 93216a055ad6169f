"""EEG about an event: cut from a bounded buffer, and reduced to band power and a waveform."""
