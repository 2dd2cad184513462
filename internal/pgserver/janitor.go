package pgserver

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// janitorScript remembers the last line it read, a process id or nothing. When
// its input ends, it stops that Postgres and removes the directory $1.
const janitorScript = `
trap '' HUP INT TERM
pid=
while read -r line; do pid=$line; done
if [ -n "$pid" ] && kill -QUIT "$pid"; then
	tries=100
	while [ -e "$1/data/postmaster.pid" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.1; done
fi
rm -rf -- "$1"
`

// janitor is a process that cleans up after this one. The kernel closes its
// input however this process ends, so even kill -9 leaves nothing behind.
type janitor struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

func startJanitor(dir string) (*janitor, error) {
	cmd := exec.Command("/bin/sh", "-c", janitorScript, "janitor", dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &janitor{cmd: cmd, input: input}, nil
}

// watch names the process to stop.
func (j *janitor) watch(pid int) error {
	_, err := fmt.Fprintln(j.input, pid)
	return err
}

// forget withdraws a process that has exited, whose id may be reused.
func (j *janitor) forget() {
	_, _ = fmt.Fprintln(j.input) // a janitor that is gone signals nobody
}

// finish has the janitor clean up now, and waits for it.
func (j *janitor) finish() error {
	_ = j.input.Close() // Wait reports a janitor that is gone
	return j.cmd.Wait()
}
