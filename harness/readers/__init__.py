"""Read users' files and objects: tables of data, and draws from external samplers."""
