package order

import (
	"fmt"
	"strconv"
	"strings"
)

// Decimals returns the number of digits that ISO 4217 gives a currency after
// the decimal point.
func Decimals(currency string) int {
	switch strings.ToUpper(currency) {
	case "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	case "CLF", "UYW":
		return 4
	}
	return 2
}

// ParseMoney turns a decimal such as "39.98" into minor units, without floats.
// It refuses to round.
func ParseMoney(text string, decimals int) (int64, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > decimals {
		return 0, fmt.Errorf("amount %q has more than %d decimals", text, decimals)
	}
	minor, err := strconv.ParseUint(whole+fraction+strings.Repeat("0", decimals-len(fraction)), 10, 63)
	if err != nil || whole == "" {
		return 0, fmt.Errorf("amount %q is not a decimal number of zero or more that fits 63 bits", text)
	}
	return int64(minor), nil
}

// FormatMoney is the reverse of ParseMoney.
func FormatMoney(minor int64, decimals int) string {
	digits := fmt.Sprintf("%0*d", decimals+1, minor)
	if decimals == 0 {
		return digits
	}
	point := len(digits) - decimals
	return digits[:point] + "." + digits[point:]
}
