"""Measure the verdict's error rates on correct samplers and injected faults, beside other projects' rules."""
