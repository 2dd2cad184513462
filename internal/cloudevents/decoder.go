package cloudevents

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
)

// An attribute takes far more memory than its shortest text, so their number
// needs bounds of its own.
const (
	maxEventAttributes   = 1000
	maxRequestAttributes = 1_000_000
)

// decoder collects the events of one request, whatever its mode.
type decoder struct {
	topic     string
	maxEvents int

	messages   []broker.Message
	attributes int
	event      broker.Event // the one being read
}

func (d *decoder) binary(header http.Header, body []byte) error {
	for _, field := range slices.Sorted(maps.Keys(header)) {
		name, ok := strings.CutPrefix(strings.ToLower(field), httpPrefix)
		switch {
		case !ok:
			continue
		case name == "datacontenttype":
			return errors.New("in binary mode datacontenttype is the Content-Type header; remove ce-datacontenttype")
		case len(header[field]) != 1:
			return fmt.Errorf("attribute %.64q is given %d times; send one header for it", name, len(header[field]))
		}
		if err := d.set(name, unescape(header[field][0])); err != nil {
			return err
		}
	}
	contentType := header.Get("Content-Type")
	if contentType != "" {
		if err := d.set("datacontenttype", contentType); err != nil {
			return err
		}
	}
	switch {
	case len(body) > 0:
		d.event.Value = body
	case contentType != "":
		d.event.Value = []byte{}
	}
	return d.finish()
}

// set gives the event an attribute, in its canonical string form.
func (d *decoder) set(name, value string) error {
	if err := d.store(name, value); err != nil {
		return fmt.Errorf("attribute %.64q: %w", name, err)
	}
	return nil
}

func (d *decoder) store(name, value string) (err error) {
	e := &d.event
	switch d.attributes++; {
	case len(e.Headers) == maxEventAttributes || d.attributes > maxRequestAttributes:
		return fmt.Errorf("too many; an event may have %d attributes and a request %d", maxEventAttributes, maxRequestAttributes)
	case !isAttributeName(name):
		return errors.New(`a CloudEvents attribute is named with a to z and 0 to 9 only, and not "data"`)
	case !utf8.ValidString(value):
		return errors.New("it is not UTF-8; in a header, write a percent sign as %25")
	case name == "specversion" && value != specVersion:
		return fmt.Errorf("it is %.64q, and Weir reads CloudEvents %q only", value, specVersion)
	}
	switch name {
	case "id":
		e.ID = value
	case "type":
		e.Type = value
	case "time":
		e.Time, err = eventjson.ParseTime(value)
	case "partitionkey":
		e.Key = []byte(value)
	case "datacontenttype":
		e.Headers = append(e.Headers, broker.Header{Name: contentTypeHeader, Value: []byte(value)})
	default:
		e.Headers = append(e.Headers, broker.Header{Name: recordPrefix + name, Value: []byte(value)})
	}
	return err
}

// finish accepts the event that was being read.
func (d *decoder) finish() error {
	if name := missingAttribute(&d.event); name != "" {
		return fmt.Errorf("attribute %q is missing or empty; a CloudEvent needs specversion, id, source and type", name)
	}
	d.messages = append(d.messages, broker.Message{Topic: d.topic, Partition: broker.AnyPartition, Event: d.event})
	d.event = broker.Event{}
	return nil
}

func missingAttribute(e *broker.Event) string {
	switch {
	case headerText(e, recordPrefix+"specversion") == "":
		return "specversion"
	case e.ID == "":
		return "id"
	case headerText(e, broker.SourceHeader) == "":
		return "source"
	case e.Type == "":
		return "type"
	}
	return ""
}

func headerText(e *broker.Event, name string) string {
	value, _ := e.Header(name)
	return string(value)
}
