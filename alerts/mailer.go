package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/mail"
	"strings"
	"time"

	"github.com/eventweir/weir/alerts/internal/email"
	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/groups"
	"github.com/eventweir/weir/internal/supervise"
)

const (
	// mailWorkers bounds a rule's connections to its mail server.
	mailWorkers = 8
	// mailGrace is how long a message on its way may take once the rule is stopping.
	mailGrace = 2 * time.Second
)

// mailer sends a rule's alerts. Each lease holds one, so order, backoff and dead
// letters are the group's own, and a crash repeats only the messages in flight.
type mailer struct {
	groups *groups.Coordinator
	group  string
	server email.Server
	from   *mail.Address
	warn   func(error)
}

func newMailer(coordinator *groups.Coordinator, job *supervise.Job[Definition, Progress]) (*mailer, error) {
	server, from, err := job.Definition.Email.parse()
	return &mailer{groups: coordinator, group: emailGroup(job.Name), server: server, from: from, warn: job.Warn}, err
}

// run is one worker. It returns when ctx ends or the group fails.
func (m *mailer) run(ctx context.Context) error {
	sending, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(mailGrace, cutOff) })()
	for ctx.Err() == nil {
		delivery, err := poll(ctx, m.groups, m.group, groups.Poll{Max: 1, Wait: groups.MaxWait, Lease: 2 * email.Timeout})
		if err == nil && len(delivery.Events) > 0 {
			err = m.deliver(sending, delivery)
		}
		if err != nil && broker.CodeOf(err) != groups.CodeLeaseLost {
			return fmt.Errorf("mail alerts: %w", err)
		}
	}
	return ctx.Err()
}

func (m *mailer) deliver(ctx context.Context, delivery groups.Delivery) error {
	e := &delivery.Events[0]
	ack := groups.Ack{Receipt: delivery.Receipt}
	switch failure := m.send(ctx, &e.Event); {
	case failure == nil:
	case ctx.Err() != nil: // cut off, through no fault of the address
		return m.groups.Release(ctx, m.group, delivery.Receipt)
	case failure.Permanent:
		ack.Reject, ack.Reason = []groups.Position{e.Position()}, failure.Reason
	default:
		ack.Retry, ack.Reason = []groups.Position{e.Position()}, failure.Reason
	}
	if ack.Reason != "" {
		m.warn(fmt.Errorf("attempt %d to mail alert %s failed: %s", e.Attempt, e.ID, ack.Reason))
	}
	err := m.groups.Ack(context.WithoutCancel(ctx), m.group, ack)
	if err != nil {
		_ = m.groups.Release(ctx, m.group, delivery.Receipt) // or else the lease has ended, or will expire
	}
	return err
}

func (m *mailer) send(ctx context.Context, alert *broker.Event) *email.Failure {
	var b body
	if json.Unmarshal(alert.Value, &b) != nil {
		return &email.Failure{Reason: "the event is not an alert", Permanent: true}
	}
	to, _ := alert.Header(emailToHeader)
	name, _ := alert.Header(emailNameHeader)
	subject, news := b.wording()
	return m.server.Send(ctx, email.Message{
		ID: alert.ID, Date: alert.Time, From: m.from, To: string(to), Name: string(name), Subject: subject,
		Body: fmt.Sprintf("Dear %s,\n\n%s\n\nTransaction: %s\n", cmp.Or(string(name), "customer"), news, strings.Trim(string(b.Transaction), `"`)),
	})
}

func (b body) wording() (subject, news string) {
	currency, since := email.Line(b.Currency), b.Start.Format("15:04 on 2 January 2006 (UTC-07:00)")
	switch total := strings.TrimPrefix(b.Amount, "-"); {
	case b.Count == 0:
		return fmt.Sprintf("Transaction alert: %s %s", b.Amount, currency),
			fmt.Sprintf("A transaction of %s %s has reached your alert threshold of %s %s.", b.Amount, currency, b.Threshold, currency)
	case total == "":
		return fmt.Sprintf("Activity alert: more than %s transactions", b.Threshold),
			fmt.Sprintf("The number of your transactions since %s has reached %d, which is above your limit of %s.", since, b.Count, b.Threshold)
	default:
		return fmt.Sprintf("Limit alert: %s %s in total", total, currency),
			fmt.Sprintf("Your total since %s has reached %s %s, which is above your limit of %s %s.", since, total, currency, b.Threshold, currency)
	}
}
