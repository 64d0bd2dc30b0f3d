package wire

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/lapse/lapse/order"
)

// BaseURL checks the address of a service and returns it without a final slash.
// The error does not repeat the address, which may hold a password.
func BaseURL(field, address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" {
		return "", order.Invalid(field, "must be an http:// or https:// URL")
	}
	if strings.ContainsAny(address, "?#") {
		return "", order.Invalid(field, "must have no query or fragment")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// CheckID checks an identifier that a provider issued. One that passes is safe
// in a URL and in a header.
func CheckID(field, id string) error {
	if id == "" {
		return order.Invalid(field, "is required")
	}
	if !regexp.MustCompile(`^[\w-]+$`).MatchString(id) {
		return order.Invalid(field, "may hold only letters, digits, _ and -; look for a stray space or quote")
	}
	return nil
}
