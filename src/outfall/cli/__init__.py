"""The command line: it calls the library, and draws what comes back."""
