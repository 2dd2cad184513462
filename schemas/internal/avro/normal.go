package avro

import "strings"

// Normalize rewrites a schema, as jsondoc's Any returns it, so that the ways in
// which libraries print the same one agree: names are full, and a type that has
// no attributes is a string. Documentation, defaults and properties remain.
func Normalize(tree any) any { return normalize(tree, "") }

func normalize(tree any, namespace string) any {
	switch tree := tree.(type) {
	case string:
		if kind(tree).isPrimitive() {
			return tree
		}
		return qualify(tree, namespace)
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
		if own, has := object["namespace"].(string); has {
			namespace = own
		}
		name, _ := object["name"].(string)
		name = qualify(name, namespace)
		object["name"], namespace = name, name[:max(strings.LastIndexByte(name, '.'), 0)]
		delete(object, "namespace")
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

func qualify(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}
