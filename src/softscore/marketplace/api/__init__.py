"""The marketplace's HTTP routes. Each declares who may call it, and delegates to a domain module.

A route's `name` is its published name, from which openapi.json derives its `operationId` and
`summary`. Its docstring is published as its description.
"""
