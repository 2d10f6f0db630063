"""Orchestration: plan the fits, then sample, judge, store and render them."""
