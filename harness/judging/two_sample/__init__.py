"""Tests of whether two sets of draws come from one distribution."""
