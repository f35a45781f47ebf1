"""The form of every command's error."""


def error_of(party, *arguments, exits=2):
    """One or two lines on stderr, after any progress, and nothing on stdout."""
    done = party.run(*arguments, exits=exits)
    error = done.stderr.partition("error: ")[2]
    assert not done.stdout and 1 <= len(error.splitlines()) <= 2, done
    return error
