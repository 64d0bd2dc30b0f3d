//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// child is a process that does not outlive the benchmark.
type child struct {
	*os.Process
	logPath string
	exited  chan struct{}
	outcome error
}

func startChild(cmd *exec.Cmd, logPath string) (*child, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Pdeathsig = log, log, syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{Process: cmd.Process, logPath: logPath, exited: make(chan struct{})}
	go func() {
		c.outcome = cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

// ended returns an error with the end of the log once the process has exited.
func (c *child) ended() error {
	select {
	case <-c.exited:
		log, err := os.ReadFile(c.logPath)
		return errors.Join(fmt.Errorf("process %d ended; its log ends:\n%s", c.Pid, log[max(0, len(log)-2000):]), c.outcome, err)
	default:
		return nil
	}
}

func (c *child) stop(signal os.Signal) {
	_ = c.Signal(signal) // fails only when it has already ended
	defer time.AfterFunc(30*time.Second, func() { _ = c.Kill() }).Stop()
	<-c.exited
}

// cpuTime is what a process has used so far, to 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// utime and stime are the 12th and 13th fields after the name, which may hold spaces.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system int64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	return time.Duration(user+system) * 10 * time.Millisecond, err
}

// procField returns the value of a "name: value" line in a file of /proc.
func procField(path, name string) string {
	text, _ := os.ReadFile(path) // a missing file has no such line
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}

func procBytes(path, name string) (float64, error) {
	var kB float64
	if _, err := fmt.Sscan(procField(path, name), &kB); err != nil {
		return 0, fmt.Errorf("read %s in %s: %w", name, path, err)
	}
	return kB * 1024, nil
}
