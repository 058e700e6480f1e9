"""Each screen builder takes the `AppShell` and any route parameters, and returns a `Screen`."""
