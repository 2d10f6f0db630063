"""The pipeline: load a case, sample, judge, store and render. The API and the commands are on top."""
