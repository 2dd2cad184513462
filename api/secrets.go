package api

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// decodeDefinition reads a job's definition. Where it repeats what a reply shows
// in place of a secret of previous, which may be nil, it takes that secret.
func decodeDefinition[D definition[D]](body []byte, previous *D) (D, error) {
	given, err := decodeJSON[D](body)
	if err != nil || previous == nil {
		return given, err
	}
	stored, storedErr := json.Marshal(*previous, json.Deterministic(true))
	shown, shownErr := json.Marshal((*previous).Redacted(), json.Deterministic(true))
	if err := cmp.Or(storedErr, shownErr); err != nil {
		return given, err
	}
	return decodeJSON[D](restoreSecrets(body, shown, stored))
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
	members, shownMembers := split[jsonObject](given), split[jsonObject](shown)
	for name, value := range split[jsonObject](stored) {
		if restored := restoreSecrets(members[name], shownMembers[name], value); restored != nil {
			members[name] = restored
		}
	}
	return join(members)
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
