package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/eventweir/weir/broker"
)

var (
	errClosed = broker.Errorf(broker.CodeUnavailable, "this gateway is stopping; retry on another")
	// errFenced says that a producer or its tenure is over, and that nothing was stored.
	errFenced = broker.Errorf(broker.CodeFenced, "ownership has passed to another; nothing was stored")
)

// unanswered is a request that got no response.
type unanswered struct {
	node  int32
	cause error
}

func (u *unanswered) Error() string { return fmt.Sprintf("broker %d: %v", u.node, u.cause) }

func (u *unanswered) Unwrap() error { return u.cause }

func isUnanswered(err error) bool {
	_, ok := errors.AsType[*unanswered](err)
	return ok
}

// mayYetArrive reports whether a request may have been sent and not yet handled.
func mayYetArrive(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return isUnanswered(err) && (!ok || op.Op != "dial")
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// isFenced reports that Kafka no longer knows a producer by its id and epoch.
func isFenced(err error) bool {
	return isAny(err, errFenced, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping)
}

// mayPass reports whether the same request could succeed if it were repeated.
func mayPass(err error) bool {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && broker.CodeOf(err) == "" {
		return refusal.Retriable || refusal == kerr.ConcurrentTransactions
	}
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return broker.CodeOf(err) == "" && !distrusted && !isAny(err, kgo.ErrClientClosed, context.Canceled)
}

// unavailable gives a failure of Kafka's a code, unless it has one or the caller has left.
func unavailable(ctx context.Context, doing string, err error) error {
	switch {
	case err == nil || broker.CodeOf(err) != "":
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case isDenied(err):
		return broker.Errorf(broker.CodeUnavailable, "Kafka does not allow Weir's user to %s (%w); add the ACL", doing, err)
	}
	return broker.Errorf(broker.CodeUnavailable, "could not %s in Kafka (%w); retry, and check the cluster if this lasts", doing, err)
}

func isDenied(err error) bool {
	return isAny(err, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed)
}

// refusal is the error for a code, with the broker's own words if it gave any.
func refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil && *message != "" {
		return &explained{cause: err, message: *message}
	}
	return err
}

type explained struct {
	cause   error
	message string
}

func (e *explained) Error() string { return e.message }

func (e *explained) Unwrap() error { return e.cause }
