package avro

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/eventweir/weir/schemas/internal/jsondoc"
)

// logical is what a type means beyond its encoding. The zero value is nothing,
// which is also what the specification makes of an invalid logical type.
type logical struct {
	clock *clock
	uuid  bool
	// precision is not 0 in a decimal.
	precision, scale int
}

const (
	maxPrecision = 1000
	// maxDecimalBytes has room for maxPrecision digits.
	maxDecimalBytes = 512
	uuidBytes       = 16
)

func logicalOf(s *Schema, object jsondoc.Value) logical {
	name := textOf(memberOf(object, "logicalType"))
	if name == "decimal" && (s.kind == kindBytes || s.kind == kindFixed && s.size <= maxDecimalBytes) {
		most, d := maxPrecision, logical{precision: countOf(memberOf(object, "precision"))}
		if s.kind == kindFixed {
			most = min(most, int(float64(8*s.size-1)*math.Log10(2)))
		}
		if scale := memberOf(object, "scale"); scale.Exists() {
			d.scale = countOf(scale)
		}
		if 0 < d.precision && d.precision <= most && 0 <= d.scale && d.scale <= d.precision {
			return d
		}
	}
	if c := clocks[name]; c != nil && c.kind == s.kind {
		return logical{clock: c}
	}
	return logical{uuid: name == "uuid" && (s.kind == kindString || s.size == uuidBytes)}
}

// clock is a logical type that counts units since 1970, or since midnight.
type clock struct {
	kind kind
	unit time.Duration
	// layout reads any fraction of a second. It is written with the unit's.
	layout string
}

const (
	day         = 24 * time.Hour
	localLayout = "2006-01-02T15:04:05"
)

var clocks = map[string]*clock{
	"date":                   {kindInt, day, time.DateOnly},
	"time-millis":            {kindInt, time.Millisecond, time.TimeOnly},
	"time-micros":            {kindLong, time.Microsecond, time.TimeOnly},
	"timestamp-millis":       {kindLong, time.Millisecond, time.RFC3339},
	"timestamp-micros":       {kindLong, time.Microsecond, time.RFC3339},
	"timestamp-nanos":        {kindLong, time.Nanosecond, time.RFC3339},
	"local-timestamp-millis": {kindLong, time.Millisecond, localLayout},
	"local-timestamp-micros": {kindLong, time.Microsecond, localLayout},
	"local-timestamp-nanos":  {kindLong, time.Nanosecond, localLayout},
}

// parse refuses a time that it would have to round.
func (c *clock) parse(text []byte) (int64, *jsondoc.Mismatch) {
	t, err := time.Parse(c.layout, string(text))
	if err != nil {
		return 0, jsondoc.Mismatchf("%.64q is not of the form %q", text, time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC).Format(c.layout))
	}
	if c.unit == day {
		return t.Unix() / int64(day/time.Second), nil
	}
	if c.layout == time.TimeOnly {
		t = t.AddDate(1970, 0, 0)
	}
	units := t.Unix()*int64(time.Second/c.unit) + int64(t.Nanosecond())/int64(c.unit)
	if !c.at(units).Equal(t) {
		return 0, jsondoc.Mismatchf("%.64q cannot be held exactly by a type that counts in %s", text, c.unit)
	}
	return units, nil
}

func (c *clock) at(units int64) time.Time {
	if c.unit == day {
		return time.Unix(units*int64(day/time.Second), 0).UTC()
	}
	perSecond := int64(time.Second / c.unit)
	return time.Unix(units/perSecond, units%perSecond*int64(c.unit)).UTC()
}

// append writes the bare count of a time that the layout cannot express.
func (c *clock) append(dst []byte, units int64) []byte {
	t := c.at(units)
	if t.Year() < 0 || t.Year() > 9999 || c.layout == time.TimeOnly && (units < 0 || units >= int64(day/c.unit)) {
		return strconv.AppendInt(dst, units, 10)
	}
	dst = t.AppendFormat(append(dst, '"'), strings.TrimSuffix(c.layout, "Z07:00"))
	switch c.unit {
	case time.Millisecond:
		dst = t.AppendFormat(dst, ".000")
	case time.Microsecond:
		dst = t.AppendFormat(dst, ".000000")
	case time.Nanosecond:
		dst = t.AppendFormat(dst, ".000000000")
	}
	if c.layout == time.RFC3339 {
		dst = append(dst, 'Z')
	}
	return append(dst, '"')
}

// scaled returns number × 10^scale and how many digits that has, if it is whole.
func scaled(number []byte, scale int) (n *big.Int, digits int, whole bool) {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(string(number)), "e")
	mantissa, negative := strings.CutPrefix(mantissa, "-")
	integer, fraction, _ := strings.Cut(mantissa, ".")
	shift, _ := strconv.Atoi(exponent) // 0 if there is none
	all := strings.TrimLeft(integer+fraction, "0")
	significant := strings.TrimRight(all, "0")
	zeros := shift + scale - len(fraction) + len(all) - len(significant)
	if significant == "" {
		return new(big.Int), 0, true
	} else if zeros < 0 {
		return nil, 0, false
	}
	n, _ = new(big.Int).SetString(significant+strings.Repeat("0", zeros), 10)
	if negative {
		n.Neg(n)
	}
	return n, len(significant) + zeros, true
}

// parseInteger also takes 10.0 and 1e3.
func parseInteger(number []byte, kind kind) (int64, *jsondoc.Mismatch) {
	i, err := strconv.ParseInt(string(number), 10, 64)
	if err != nil {
		n, _, whole := scaled(number, 0)
		if !whole {
			return 0, jsondoc.Mismatchf("%.64s is not a whole number", number)
		} else if !n.IsInt64() {
			return 0, jsondoc.Mismatchf("%.64s is out of range for %s", number, kind)
		}
		i = n.Int64()
	}
	if kind == kindInt && (i < math.MinInt32 || i > math.MaxInt32) {
		return 0, jsondoc.Mismatchf("%.64s is out of range for int", number)
	}
	return i, nil
}

// parseDecimal returns a number's unscaled value in two's complement, in size
// bytes or, for 0, in as few as possible. It never rounds.
func (l logical) parseDecimal(number []byte, size int) ([]byte, *jsondoc.Mismatch) {
	if v := jsontext.Value(number); v.Kind() != '0' || !v.IsValid() || bytes.ContainsAny(v, " \t\r\n") || !jsondoc.IsModest(v) {
		return nil, jsondoc.Mismatchf("%.64q is not a decimal number", number)
	}
	n, digits, whole := scaled(number, l.scale)
	if !whole {
		return nil, jsondoc.Mismatchf("%.64s has more than %d decimal places", number, l.scale)
	}
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	needed := n.BitLen()/8 + 1
	if digits > l.precision || size > 0 && needed > size {
		return nil, jsondoc.Mismatchf("%.64s is out of range for decimal(%d, %d)", number, l.precision, l.scale)
	}
	encoded := n.FillBytes(make([]byte, max(needed, size)))
	if negative {
		for i := range encoded {
			encoded[i] = ^encoded[i]
		}
	}
	return encoded, nil
}

func (l logical) appendDecimal(dst, encoded []byte) []byte {
	n := new(big.Int).SetBytes(encoded)
	if len(encoded) > 0 && encoded[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(encoded))), n)
		dst = append(dst, '-')
	}
	digits := n.String()
	if l.scale == 0 {
		return append(dst, digits...)
	}
	digits = strings.Repeat("0", max(l.scale+1-len(digits), 0)) + digits
	point := len(digits) - l.scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
}
