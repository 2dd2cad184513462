package search

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/connect/internal/envelope"
	"github.com/eventweir/weir/groups"
)

// maxIDBytes is the server's limit. One longer id would fail its whole request.
const maxIDBytes = 512

// operation indexes a document or, with none, deletes one.
type operation struct {
	event    int // in the batch
	id       string
	version  int64
	document []byte
}

// changeOperation takes the commit's LSN as the version.
func changeOperation(e *groups.Event, v *versions) (operation, error) {
	value := envelope.Of(&e.Event)
	if value == nil {
		return newOperation(e, v.ofPlainTombstone(e), nil)
	}
	c, err := envelope.Parse(value)
	switch {
	case err != nil:
		return operation{}, err
	case c.Op == envelope.Truncate:
		return operation{}, errors.New("the table was truncated, which the bulk API cannot do; the index keeps the documents of its earlier rows")
	case len(c.Unchanged) > 0:
		return operation{}, fmt.Errorf("the change leaves out %s, and a document is written whole; give the table REPLICA IDENTITY FULL", strings.Join(c.Unchanged, ", "))
	case c.Source.LSN == 0 || c.Source.LSN > math.MaxInt64:
		return operation{}, errors.New(`the change has no usable "source.lsn"`)
	case c.Op == envelope.Delete:
		c.After = nil
	}
	if !e.Redriven {
		v.atLeast(partitionOf(e), int64(c.Source.LSN))
	}
	return newOperation(e, int64(c.Source.LSN), c.After)
}

func newOperation(e *groups.Event, version int64, document []byte) (operation, error) {
	o := operation{id: string(e.Key), version: version}
	switch {
	case e.Key != nil:
	case document == nil:
		return o, errors.New("a delete needs a key")
	case e.ID != "":
		o.id = e.ID
	default:
		o.id = broker.PositionID(broker.Partition{Topic: e.TopicID, Index: e.Partition}, e.Offset)
	}
	if o.id == "" || len(o.id) > maxIDBytes || !utf8.ValidString(o.id) {
		return o, fmt.Errorf("the key cannot be a document's id, which is 1 to %d bytes of UTF-8", maxIDBytes)
	}
	if document != nil {
		var line bytes.Buffer
		if json.Compact(&line, document) != nil || line.Bytes()[0] != '{' {
			return o, errors.New("the value is not a JSON object")
		}
		o.document = line.Bytes()
	}
	return o, nil
}
