package cluster

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/kafka"
)

const internalPrefix = "__weir"

// The keys of the state topic begin with these.
const (
	callerPrefix   = "state/"  // a caller's key
	offsetPrefix   = "offset/" // group, topic id and partition
	topicPrefix    = "topic/"  // topic id
	shardPrefix    = "shard/"  // number
	openTxnPrefix  = "open/"   // transaction id
	endedTxnPrefix = "ended/"  // transaction id
	boundTxnPrefix = "bound/"  // shard and transaction id
	settingsKey    = "settings"
)

// names makes the names that a namespace uses in Kafka. They all begin with
// one prefix, so that one ACL of each kind covers them.
type names struct{ prefix string }

var namespacePattern = regexp.MustCompile(`^[a-zA-Z0-9-]{1,32}$`)

func checkNamespace(namespace string) error {
	if !namespacePattern.MatchString(namespace) {
		return fmt.Errorf("the namespace is %.40q; use up to 32 letters, digits and '-'", namespace)
	}
	return nil
}

func namesIn(namespace string) names { return names{internalPrefix + "." + namespace} }

func (n names) stateTopic() string { return n.prefix }

func (n names) group() string { return n.prefix + ".gateways" }

func (n names) setUpID() string { return n.prefix + ".set-up" }

func (n names) shardID(shard int) string { return fmt.Sprintf("%s.shard-%d", n.prefix, shard) }

func (n names) writerID(shard, slot int) string {
	return fmt.Sprintf("%s.writer-%d", n.shardID(shard), slot)
}

func (n names) txnID(shard, slot int) string { return fmt.Sprintf("%s.txn-%d", n.shardID(shard), slot) }

// inKafka returns Kafka's name for a topic, if Weir may use one of that name.
func (n names) inKafka(topic string) (string, bool) {
	if rest, internal := strings.CutPrefix(topic, internalPrefix); internal {
		return n.prefix + rest, strings.HasPrefix(rest, ".")
	}
	return topic, !kafka.IsKafkasOwn(topic)
}

// inWeir reverses inKafka.
func (n names) inWeir(topic string) (string, bool) {
	if rest, ours := strings.CutPrefix(topic, n.prefix+"."); ours {
		return internalPrefix + "." + rest, true
	}
	return topic, !broker.IsInternal(topic) && !kafka.IsKafkasOwn(topic)
}
