//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/lapse/lapse/bench/internal/report"
	"github.com/lapse/lapse/internal/app"
	"github.com/lapse/lapse/internal/settings"
)

// profiledServe is the argument that makes this program a lapse with a profiler.
const profiledServe = "serve-profiled"

// phase runs the measured part of a trial, and adds what it cost if it was lapse's.
func (t *trial) phase(measure func() (report.Run, error)) (report.Run, error) {
	if t.lapse == nil {
		return measure()
	}
	before, err := t.cpu()
	if err := errors.Join(err, t.tellProfiler(syscall.SIGUSR1)); err != nil {
		return report.Run{}, err
	}
	began := time.Now()
	run, err := measure()
	if err != nil {
		return run, err
	}
	after, cpuErr := t.cpu()
	run.CPU = report.CPU{
		Wall: time.Since(began), Lapse: after.Lapse - before.Lapse, MySQL: after.MySQL - before.MySQL,
		Broker: after.Broker - before.Broker, Bench: after.Bench - before.Bench,
	}
	peak, err := procBytes(fmt.Sprintf("/proc/%d/status", t.lapse.Pid), "VmHWM")
	run.ResidentMB = peak / 1e6
	return run, errors.Join(cpuErr, err, t.tellProfiler(syscall.SIGUSR2))
}

func (t *trial) cpu() (used report.CPU, err error) {
	read := func(pid int) time.Duration {
		d, readErr := cpuTime(pid)
		err = errors.Join(err, readErr)
		return d
	}
	used = report.CPU{Lapse: read(t.lapse.Pid), MySQL: read(t.lab.mysql.PID()), Broker: read(t.lab.rabbit.PID()), Bench: read(os.Getpid())}
	return used, err
}

func (t *trial) tellProfiler(s os.Signal) error {
	if t.lab.profile == "" {
		return nil
	}
	return t.lapse.Signal(s)
}

// serveProfiled is `lapse serve`, with a CPU profile from SIGUSR1 until SIGUSR2.
func serveProfiled(ctx context.Context, path string) error {
	s, err := settings.FromEnv()
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	served := make(chan error)
	go func() { served <- app.Serve(ctx, s, app.AllRoles()) }()
	for {
		select {
		case got := <-signals:
			if got == syscall.SIGUSR2 {
				pprof.StopCPUProfile()
			} else if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
		case err := <-served:
			pprof.StopCPUProfile()
			return errors.Join(err, file.Close())
		}
	}
}
