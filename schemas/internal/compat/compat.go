// Package compat holds what the compatibility checks of all kinds of schema
// share: their findings, and a walk over pairs of recursive types that ends.
package compat

import "fmt"

const (
	maxSteps    = 2_000_000
	maxDepth    = 1_000
	maxProblems = 20
)

// Problem is one reason why a reader's schema cannot read a writer's data.
type Problem struct {
	// Type is Confluent's name for it, such as TYPE_MISMATCH.
	Type string
	// Path leads to it in the reader's schema.
	Path   string
	Detail string
}

// Problems are those of one pair of types, with paths that start at the pair.
type Problems []Problem

// Addf adds a problem.
func (p *Problems) Addf(kind, path, format string, args ...any) {
	if len(*p) < maxProblems {
		*p = append(*p, Problem{Type: kind, Path: path, Detail: fmt.Sprintf(format, args...)})
	}
}

// Nest adds the problems of a pair that lies at path.
func (p *Problems) Nest(path string, inner Problems) {
	for _, problem := range inner[:min(len(inner), maxProblems-len(*p))] {
		problem.Path = fmt.Sprintf("%.64s%.400s", path, problem.Path)
		*p = append(*p, problem)
	}
}

// Walk remembers the pairs that one check has compared. The zero value is ready.
type Walk[Type comparable] struct {
	results map[[2]Type]Problems
	// passed lists the pairs that are held to be compatible, in order of entry.
	passed       [][2]Type
	steps, depth int
	exhausted    bool
}

var tooComplex = Problems{{Type: "TOO_COMPLEX", Detail: "the schemas are too complex to compare; simplify them, or set the subject's compatibility to NONE"}}

// Spend counts work, and reports whether the check may go on.
func (w *Walk[Type]) Spend(steps int) bool {
	w.steps += steps
	w.exhausted = w.exhausted || w.steps > maxSteps || w.depth > maxDepth
	return !w.exhausted
}

// Visit returns what compare says of a pair. A pair that is met again within
// itself passes; if it then fails, what passed on its word is forgotten.
func (w *Walk[Type]) Visit(reader, writer Type, compare func() Problems) Problems {
	const newPairSteps = 10
	pair := [2]Type{reader, writer}
	if !w.Spend(1) {
		return tooComplex
	}
	if problems, known := w.results[pair]; known {
		return problems
	}
	if w.results == nil {
		w.results = map[[2]Type]Problems{}
	}
	mark := len(w.passed)
	w.results[pair], w.passed = nil, append(w.passed, pair)
	w.depth++
	problems := compare()
	w.depth--
	if !w.Spend(newPairSteps * (1 + len(problems))) {
		return tooComplex
	}
	if len(problems) > 0 {
		for _, doubtful := range w.passed[mark:] {
			delete(w.results, doubtful)
		}
		w.results[pair], w.passed = problems, w.passed[:mark]
	}
	return problems
}
