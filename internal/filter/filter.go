// Package filter selects events, and picks values out of them, with expressions in CEL.
package filter

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/env"
	"cel.dev/cel-go/common/types"

	"github.com/eventweir/weir/broker"
)

const (
	maxExpressionBytes = 4096
	// maxCost bounds the work on one event, in CEL's units: about one an operation.
	maxCost = 10_000
	// assumedSize is the length of every list, map and string when the cost is
	// estimated, before any event has been seen.
	assumedSize = 20
)

// environment takes a few megabytes, so it is built for the first filter.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		// A subset of the library leaves out the names of types, which frees "type".
		cel.StdLib(cel.StdLibSubset(&env.LibrarySubset{})),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateDurationLiterals()),
		cel.Variable("event", cel.MapType(cel.StringType, cel.DynType)),
	}
	for name, f := range fields {
		options = append(options, cel.Variable(name, f.kind))
	}
	return cel.NewCustomEnv(options...)
})

// Filter is a compiled expression. It is safe for concurrent use.
type Filter struct{ program cel.Program }

// Compile checks an expression's syntax, types and likely cost.
func Compile(expression string) (*Filter, error) {
	program, err := compile(expression, true)
	if err != nil {
		return nil, err
	}
	return &Filter{program}, nil
}

func compile(expression string, isCondition bool) (cel.Program, error) {
	if len(expression) > maxExpressionBytes {
		return nil, fmt.Errorf("the expression is %d bytes long; the limit is %d", len(expression), maxExpressionBytes)
	}
	e, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := e.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("line %d, column %d: %s", max(1, first.Location.Line()), max(0, first.Location.Column())+1, first.Message)
	}
	if t := checked.OutputType(); isCondition && !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression gives a %s, where true or false is needed", t)
	}
	estimate, err := e.EstimateCost(checked, smallEvents{})
	if err != nil {
		return nil, err
	}
	if estimate.Max > maxCost {
		return nil, fmt.Errorf("even on a small event the expression could cost %d, and the limit is %d; nest fewer loops", estimate.Max, maxCost)
	}
	return e.Program(checked, cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
}

// Match evaluates the filter. An event that lacks a field which the expression
// needs does not match. Any other failure is an error: the filter cannot tell.
func (f *Filter) Match(topic string, partition int32, record *broker.Record) (bool, error) {
	return f.Matches(NewEvent(topic, partition, record))
}

// Matches is Match for an event that other expressions read too.
func (f *Filter) Matches(e *Event) (bool, error) {
	result, _, err := f.program.Eval(&e.activation)
	switch {
	case err != nil && isMissingField(err):
		return false, nil
	case err != nil:
		return false, err
	case result.Type() != types.BoolType:
		return false, errors.New("the expression gave neither true nor false")
	}
	return result == types.True, nil
}

// isMissingField goes by the text, since CEL does not export the error's type.
func isMissingField(err error) bool {
	return strings.HasPrefix(err.Error(), "no such key") || strings.HasPrefix(err.Error(), "index out of")
}

type smallEvents struct{}

func (smallEvents) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: assumedSize}
}

func (smallEvents) EstimateCallCost(_, _ string, _ *cost.AstNode, _ []cost.AstNode) *cost.CallEstimate {
	return nil
}
