package avro

import "strings"

// Normalize rewrites a schema, as jsondoc's Any returns it, so that the ways in
// which libraries print the same one agree: a name has its namespace only where
// that is not the enclosing one, and a type that has no attributes is a string.
// Documentation, defaults and properties remain. The tree need not be a valid
// schema, and does not grow, as it would if a long namespace were added to each name.
func Normalize(tree any) any { return normalize(tree, "") }

func normalize(tree any, namespace string) any {
	switch tree := tree.(type) {
	case string:
		if own, short := splitName(tree, namespace); own == namespace && !kind(short).isPrimitive() {
			return short
		}
	case []any:
		for i := range tree {
			tree[i] = normalize(tree[i], namespace)
		}
	case map[string]any:
		if len(tree) == 1 && tree["type"] != nil {
			return normalize(tree["type"], namespace)
		}
		normalizeObject(tree, namespace)
	}
	return tree
}

func normalizeObject(object map[string]any, namespace string) {
	kind, _ := object["type"].(string)
	switch kind {
	case "array":
		object["items"] = normalize(object["items"], namespace)
	case "map":
		object["values"] = normalize(object["values"], namespace)
	case "record", "error", "enum", "fixed":
		enclosing := namespace
		if own, has := object["namespace"].(string); has {
			namespace = own
		}
		name, _ := object["name"].(string)
		namespace, object["name"] = splitName(name, namespace)
		if object["namespace"] = namespace; namespace == enclosing {
			delete(object, "namespace")
		}
		if aliases, has := object["aliases"]; has {
			object["aliases"] = normalize(aliases, namespace)
		}
		fields, _ := object["fields"].([]any)
		for _, f := range fields {
			if f, ok := f.(map[string]any); ok {
				if f["type"] = normalize(f["type"], namespace); f["order"] == "ascending" {
					delete(f, "order")
				}
			}
		}
	}
}

// splitName reads a name that is written within a namespace. One that begins with
// its only dot has no namespace.
func splitName(name, enclosing string) (namespace, short string) {
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		return name[:dot], name[dot+1:]
	}
	return enclosing, name
}

// qualify returns the full name.
func qualify(name, enclosing string) string {
	namespace, short := splitName(name, enclosing)
	if namespace == "" {
		return short
	}
	return namespace + "." + short
}
