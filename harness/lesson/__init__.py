"""The lesson: MCMC beside the exact answer, on one offline page. Its text is in templates/."""
