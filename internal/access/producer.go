package access

import (
	"crypto/rand"
	"strings"

	"github.com/eventweir/weir/broker"
)

// A transaction belongs to the token that began it. The engine learns of that
// through the producer's name, "token:ID/NAME", which also keeps one token from
// fencing another's producer. A transaction with no producer gets "token:ID#RANDOM".
const (
	ownedMark = "token:"
	// maxOwnedProducerBytes leaves room in a label for the mark and an id.
	maxOwnedProducerBytes = 200
)

// OwnedProducer returns the name under which the engine knows a caller's producer.
func (p *Principal) OwnedProducer(name string) (string, error) {
	switch {
	case p.ID == "":
		return name, nil
	case name == "":
		return ownedMark + p.ID + "#" + rand.Text(), nil
	case len(name) > maxOwnedProducerBytes:
		return "", broker.Errorf(broker.CodeInvalidName, "the producer's name is %d bytes long; the limit is %d", len(name), maxOwnedProducerBytes)
	}
	return ownedMark + p.ID + "/" + name, broker.CheckLabel("producer", name)
}

// SplitProducer reverses OwnedProducer.
func SplitProducer(stored string) (tokenID, name string) {
	rest, owned := strings.CutPrefix(stored, ownedMark)
	end := strings.IndexAny(rest, "/#")
	switch {
	case !owned || end < 0:
		return "", stored
	case rest[end] == '#':
		return rest[:end], ""
	}
	return rest[:end], rest[end+1:]
}
