package cloudevents

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/broker"
	"github.com/eventweir/weir/internal/eventjson"
)

// document runs read on the one JSON value that a body must hold.
func (d *decoder) document(body []byte, read func(*jsontext.Decoder) error) error {
	text, err := eventjson.ToUTF8(body)
	if err != nil {
		return err
	}
	// Data may repeat a name, as any event's value may. Attributes may not.
	in := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
	err = read(in)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return errors.New(eventjson.DescribeSyntaxError(text, 0, syntax))
	}
	if err != nil {
		return err
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("more follows the JSON value; send several events as one array, with Content-Type: %s", batchType)
	}
	return nil
}

func (d *decoder) batch(in *jsontext.Decoder) error {
	if err := begin(in, '[', "a batch is a JSON array; send a single event as "+structuredType); err != nil {
		return err
	}
	for in.PeekKind() != ']' {
		if len(d.messages) == d.maxEvents {
			return broker.Errorf(broker.CodeTooLarge, "the batch has more than %d events (--max-request-events); split it", d.maxEvents)
		}
		if err := d.structured(in); err != nil {
			return err
		}
	}
	_, err := in.ReadToken()
	return err
}

func (d *decoder) structured(in *jsontext.Decoder) error {
	if err := begin(in, '{', "a CloudEvent is a JSON object; send an array of them as "+batchType); err != nil {
		return err
	}
	var data, dataBase64 jsontext.Value
	seen := make(map[string]bool)
	for in.PeekKind() != '}' {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		switch {
		case seen[name]:
			return fmt.Errorf("%.64q appears twice; remove one", name)
		case len(seen) == maxEventAttributes:
			return fmt.Errorf("it has more than %d attributes", maxEventAttributes)
		}
		seen[name] = true

		value, err := in.ReadValue()
		switch {
		case err != nil:
		case value.Kind() == 'n': // the same as absent
		case name == "data":
			data = value.Clone()
		case name == "data_base64":
			dataBase64 = value.Clone()
		default:
			err = d.setJSON(name, value)
		}
		if err != nil {
			return err
		}
	}
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	if err := d.setData(data, dataBase64); err != nil {
		return err
	}
	return d.finish()
}

// begin reads the start of an object or array, or else fails with the advice.
func begin(in *jsontext.Decoder, kind jsontext.Kind, advice string) error {
	token, err := in.ReadToken()
	if errors.Is(err, io.EOF) || err == nil && token.Kind() != kind {
		return errors.New(advice)
	}
	return err
}

func (d *decoder) setJSON(name string, value jsontext.Value) error {
	switch value.Kind() {
	case '"':
		return d.set(name, string(unquote(value)))
	case 't', 'f', '0':
		if !isExtension(name) {
			return fmt.Errorf("attribute %q must be a string; put quotes around %.64s", name, value)
		}
		if _, err := strconv.ParseInt(string(value), 10, 64); err == nil || value.Kind() != '0' {
			return d.set(name, string(value))
		}
	}
	return fmt.Errorf(`attribute %.64q must be a string, an integer or a boolean; anything else belongs in "data"`, name)
}

func isExtension(name string) bool {
	switch name {
	case "specversion", "id", "source", "type", "time", "subject", "datacontenttype", "dataschema":
		return false
	}
	return true
}

// setData runs after the attributes are read, because datacontenttype decides
// whether a string is JSON data or the text of other data.
func (d *decoder) setData(data, dataBase64 jsontext.Value) (err error) {
	e := &d.event
	contentType := headerText(e, contentTypeHeader)
	switch {
	case data != nil && dataBase64 != nil:
		return errors.New(`it has both "data" and "data_base64"; keep one`)
	case dataBase64 != nil:
		e.Value, err = base64.StdEncoding.AppendDecode([]byte{}, unquote(dataBase64))
		if err != nil || dataBase64.Kind() != '"' {
			return errors.New(`"data_base64" must be a string in standard base64, with padding`)
		}
	case data == nil:
	case data.Kind() == '"' && contentType != "" && !isJSON(mediaType(contentType)):
		e.Value = unquote(data)
	case tooDeep(data):
		return fmt.Errorf(`"data" is nested more than %d levels deep`, eventjson.MaxDepth)
	default:
		err = data.Compact() // keeps the text of numbers and strings
		e.Value = data
	}
	return err
}

// unquote returns the content of a valid JSON string, and never nil.
func unquote(value jsontext.Value) []byte {
	text, _ := jsontext.AppendUnquote([]byte{}, value)
	return text
}

func tooDeep(value jsontext.Value) bool {
	if bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) <= eventjson.MaxDepth {
		return false
	}
	in := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true))
	for in.StackDepth() <= eventjson.MaxDepth {
		if _, err := in.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
