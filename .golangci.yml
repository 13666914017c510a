version: "2"
linters:
  enable: [errorlint, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      # Closing what was only read, or is being given up, has no error worth handling.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.Closer).Close, (*os.File).Close, (*os.Root).Close,
        (net.Conn).Close, (net.Listener).Close, (*net.conn).Close, (io.ReadCloser).Close, syscall.Close, golang.org/x/sys/unix.Close]
    errorlint:
      comparison: false # system calls return bare errno values
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
