package api

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/internal/supervise"
)

// standIn is what replies show in place of a secret.
var standIn = regexp.MustCompile(`\bxxxxx\b`)

// redactable is settings of which replies hide the secrets.
type redactable[D any] interface{ Redacted() D }

// decodeDefinition reads settings that hold secrets. Where they repeat what a reply
// shows in place of a secret of previous, which may be nil, it takes that secret.
func decodeDefinition[D redactable[D]](body []byte, previous *D) (D, error) {
	given, err := decodeJSON[D](body)
	if err != nil {
		return given, err
	} else if previous == nil {
		return given, refuseStandIns[D](body)
	}
	stored, storedErr := json.Marshal(*previous, json.Deterministic(true))
	shown, shownErr := json.Marshal((*previous).Redacted(), json.Deterministic(true))
	if err := cmp.Or(storedErr, shownErr); err != nil {
		return given, err
	}
	restored := restoreSecrets(body, shown, stored)
	if given, err = decodeJSON[D](restored); err != nil {
		return given, err
	}
	return given, refuseStandIns[D](restored)
}

// refuseStandIns finds one that would be stored as a secret. It may be ordinary text
// elsewhere, as in a filter, so each is replaced by a probe, to see whether a reply would hide that.
func refuseStandIns[D redactable[D]](body []byte) error {
	const probe = "stand0in0probe"
	if !standIn.Match(body) {
		return nil
	}
	probed, decodeErr := decodeJSON[D](standIn.ReplaceAllLiteral(body, []byte(probe)))
	whole, wholeErr := json.Marshal(probed)
	shown, shownErr := json.Marshal(probed.Redacted())
	if err := cmp.Or(decodeErr, wholeErr, shownErr); err != nil {
		return err
	}
	texts, shownTexts := textsOf(whole), textsOf(shown)
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		if strings.Count(texts[path], probe) > strings.Count(shownTexts[path], probe) {
			return supervise.Invalid(path, "it has the stand-in for a secret, which is kept only while this field and its host stay as they were; give the secret itself")
		}
	}
	return nil
}

// textsOf returns the last token at each path of a value, which for a string is its text.
func textsOf(value []byte) map[string]string {
	texts := map[string]string{}
	for decoder := jsontext.NewDecoder(bytes.NewReader(value)); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return texts
		}
		text := token.String()
		texts[strings.Join(slices.Collect(decoder.StackPointer().Tokens()), ".")] = text
	}
}

// restoreSecrets takes three versions of one part of a definition, each nil if
// it lacks that part. A secret is whatever differs between shown and stored.
func restoreSecrets(given, shown, stored jsontext.Value) jsontext.Value {
	switch {
	case sameJSON(shown, stored):
		return given
	case sameJSON(given, shown), given == nil && string(shown) == `""`:
		return stored
	case given.Kind() == '{' && stored.Kind() == '{':
		return restoreInObject(given, shown, stored)
	case given.Kind() == '[' && stored.Kind() == '[':
		return restoreInArray(given, shown, stored)
	}
	return given
}

func restoreInObject(given, shown, stored jsontext.Value) jsontext.Value {
	members, shownMembers, storedMembers := split[jsonObject](given), split[jsonObject](shown), split[jsonObject](stored)
	for _, name := range []string{"url", "weir", "kafka"} { // the secrets beside an address are for its host alone
		if !sameJSON(members[name], shownMembers[name]) && hostsOf(members[name]) != hostsOf(storedMembers[name]) {
			return given
		}
	}
	for name, value := range storedMembers {
		if restored := restoreSecrets(members[name], shownMembers[name], value); restored != nil {
			members[name] = restored
		}
	}
	return join(members)
}

// hostsOf returns where a URL or a list of brokers leads.
func hostsOf(address jsontext.Value) string {
	var brokers []string
	if json.Unmarshal(address, &brokers) == nil {
		return strings.Join(brokers, ",")
	}
	var text string
	_ = json.Unmarshal(address, &text) // one that is absent is empty
	return cmp.Or(originOf(text), text)
}

// restoreInArray pairs elements by their "name", so that they can be reordered.
func restoreInArray(given, shown, stored jsontext.Value) jsontext.Value {
	elements, shownElements, storedElements := split[jsonArray](given), split[jsonArray](shown), split[jsonArray](stored)
	nameOf := func(element jsontext.Value) jsontext.Value { return split[jsonObject](element)["name"] }
	names := convert(shownElements, nameOf)
	for i, element := range elements {
		name := nameOf(element)
		if at := slices.IndexFunc(names, func(other jsontext.Value) bool { return name != nil && sameJSON(name, other) }); at >= 0 {
			elements[i] = restoreSecrets(element, shownElements[at], storedElements[at])
		}
	}
	return join(elements)
}

type (
	jsonObject = map[string]jsontext.Value
	jsonArray  = []jsontext.Value
)

// split returns nil for a value of another kind.
func split[Parts jsonObject | jsonArray](value jsontext.Value) (parts Parts) {
	_ = json.Unmarshal(value, &parts)
	return parts
}

func join[Parts jsonObject | jsonArray](parts Parts) jsontext.Value {
	value, _ := json.Marshal(parts) // each part is valid
	return value
}

func sameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	_, _ = a.Canonicalize(), b.Canonicalize() // they fail only on nil, which stays nil
	return string(a) == string(b)
}
