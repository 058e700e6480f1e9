"""The papers' experiments. Each runs softscore's signals under a paper's protocol.

`runner.study` is the entry point. Each study's module has a `run_study` function, and a file in
`layouts/` with its titles, column names and the paper's figures.
"""
