package main

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// quietTopics is how many topics the waiting polls are spread over.
const quietTopics = 100

// measureWaiting parks a crowd of polls, each of its own group, on topics that
// nothing is published to. Events on another topic must cost what they do on a
// server without the crowd.
func measureWaiting(ctx context.Context, r *rig) (rows []row, _ error) {
	roomForAll := []string{fmt.Sprint("--max-groups=", r.waitingPolls+1), fmt.Sprint("--max-waiting-polls=", r.waitingPolls+1)}
	err := r.withWeir("waiting-none", func(empty server) error {
		return r.withWeir("waiting", func(crowded server) (err error) {
			rows, err = r.compareWithCrowd(ctx, crowded, empty)
			return err
		}, roomForAll...)
	})
	return rows, err
}

func (r *rig) compareWithCrowd(ctx context.Context, crowded, empty server) ([]row, error) {
	polls := &crowd{addr: crowded.Addr}
	defer polls.close()
	if err := polls.park(ctx, r.waitingPolls); err != nil {
		return nil, err
	}
	var cpuCrowded, cpuEmpty []float64
	latencies, err := r.compare(ctx, r.relaying(crowded, &cpuCrowded), r.relaying(empty, &cpuEmpty))
	if err != nil {
		return nil, err
	}
	resident, err := memoryOf(crowded, "VmHWM")
	if err != nil {
		return nil, err
	}
	beside := fmt.Sprintf(" beside %d unrelated polls", r.waitingPolls)
	return []row{
		{fmt.Sprintf("peak resident memory with %d waiting polls", r.waitingPolls), resident, 500, megabytes, "budget", under(1)},
		{"publish to waiting poll" + beside, latencies[0], latencies[1], milliseconds, "without them", under(1.5)},
		{"server CPU for an event" + beside, median(cpuCrowded), median(cpuEmpty), microseconds, "without them", under(1.5)},
	}, polls.wake()
}

// relaying is a running Weir as a contender, with its median latency from publish
// to poll. Each turn adds to cpu the microseconds that Weir spent on an event.
func (r *rig) relaying(weir server, cpu *[]float64) contender {
	return func(ctx context.Context) (float64, error) {
		before, err := cpuTime(weir.PID())
		if err != nil {
			return 0, err
		}
		latencies, err := r.relayThroughWeir(ctx, weir.Addr)
		if err != nil {
			return 0, err
		}
		after, err := cpuTime(weir.PID())
		*cpu = append(*cpu, float64((after-before).Microseconds())/float64(len(latencies)))
		return median(latencies), err
	}
}

// crowd is polls that wait, each on its own connection.
type crowd struct {
	addr  string
	polls []*conn
}

func quietTopic(poll int) string { return fmt.Sprint("quiet-", poll%quietTopics) }

// park returns when all n polls have reached the server, which shows in the groups that they create.
func (c *crowd) park(ctx context.Context, n int) error {
	for i := range min(n, quietTopics) {
		if _, err := call[struct{}](c.addr, http.MethodPut, "/v1/topics/"+quietTopic(i), "{}"); err != nil {
			return err
		}
	}
	for i := range n {
		poll, err := dial(c.addr)
		if err != nil {
			return fmt.Errorf("connect poll %d (each needs a descriptor; see ulimit -Hn): %w", i, err)
		}
		c.polls = append(c.polls, poll)
		if err := poll.send(newRequest(http.MethodPost, fmt.Sprintf("/v1/groups/g%d/poll?wait=5m&topics=%s", i, quietTopic(i)), nil)); err != nil {
			return err
		}
	}
	asker, err := dial(c.addr)
	if err != nil {
		return err
	}
	defer asker.Close()
	for i, deadline := 0, time.Now().Add(replyTimeout); i < n && ctx.Err() == nil; {
		_, err := asker.roundTrip(newRequest(http.MethodGet, fmt.Sprint("/v1/groups/g", i), nil))
		switch {
		case err == nil:
			i, deadline = i+1, time.Now().Add(replyTimeout)
		case refusedWith(err, http.StatusNotFound) && time.Now().Before(deadline):
			time.Sleep(10 * time.Millisecond)
		default:
			_ = c.polls[i].SetDeadline(time.Now().Add(time.Second))
			_, answer := c.polls[i].receive()
			return fmt.Errorf("%w; that poll got: %w", err, answer)
		}
	}
	return ctx.Err()
}

// wake proves that every poll was still waiting, by giving each one event.
func (c *crowd) wake() error {
	for i := range min(len(c.polls), quietTopics) {
		if _, err := call[struct{}](c.addr, http.MethodPost, "/v1/topics/"+quietTopic(i)+"/events", `{"value": 1}`); err != nil {
			return err
		}
	}
	for i, poll := range c.polls {
		if err := poll.SetDeadline(time.Now().Add(replyTimeout)); err != nil {
			return err
		}
		reply, err := poll.receive()
		if err != nil {
			return fmt.Errorf("poll %d: %w", i, err)
		}
		if countEvents(reply) != 1 {
			return fmt.Errorf("poll %d was no longer waiting: %.200s", i, reply)
		}
	}
	return nil
}

func (c *crowd) close() {
	for _, poll := range c.polls {
		poll.Close()
	}
}
