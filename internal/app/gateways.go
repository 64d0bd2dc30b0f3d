package app

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/gateway/alipay"
	"github.com/lapse/lapse/gateway/httpgateway"
	"github.com/lapse/lapse/gateway/stripe"
	"github.com/lapse/lapse/gateway/wechat"
	"github.com/lapse/lapse/internal/closer"
	"github.com/lapse/lapse/internal/settings"
	"github.com/lapse/lapse/order"
)

var (
	gatewayName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`)
	wordStart   = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

// newGateways makes each gateway that has any of its settings, so that one that
// is half configured is an error and not an absence.
func newGateways(s settings.Settings) (all []closer.Gateway, err error) {
	add := func(name, prefix string, limits settings.Limits, configured bool, build func() (gateway.Gateway, error)) {
		if err != nil || !configured && s.Gateway != name || s.Gateways[name] != nil && prefix != "" {
			return
		}
		adapter, buildErr := build()
		err = blameSetting(buildErr, prefix)
		all = append(all, closer.Gateway{Name: name, Adapter: adapter, Timeout: limits.Timeout, Concurrency: limits.Concurrency, Rate: limits.Rate})
	}
	h := httpgateway.Config{URL: s.HTTP.URL, Secret: s.HTTP.Secret}
	add(order.GatewayHTTP, "LAPSE_GATEWAY_", s.HTTP.Limits, h != httpgateway.Config{}, func() (gateway.Gateway, error) { return httpgateway.New(h) })

	st := stripe.Config{SecretKey: s.Stripe.SecretKey, WebhookSecret: s.Stripe.WebhookSecret, BaseURL: s.Stripe.BaseURL}
	add(order.GatewayStripe, "LAPSE_STRIPE_", s.Stripe.Limits, st != stripe.Config{}, func() (gateway.Gateway, error) { return stripe.New(st) })

	al := alipay.Config{AppID: s.Alipay.AppID, SellerID: s.Alipay.SellerID, PrivateKey: s.Alipay.PrivateKey, PublicKey: s.Alipay.PublicKey, BaseURL: s.Alipay.BaseURL}
	add(order.GatewayAlipay, "LAPSE_ALIPAY_", s.Alipay.Limits, al != alipay.Config{}, func() (gateway.Gateway, error) { return alipay.New(al) })

	w := wechat.Config{
		MchID: s.WeChat.MchID, AppID: s.WeChat.AppID, SerialNo: s.WeChat.SerialNo, PrivateKey: s.WeChat.PrivateKey,
		APIv3Key: s.WeChat.Apiv3Key, PublicKeyID: s.WeChat.PublicKeyID, PublicKey: s.WeChat.PublicKey, BaseURL: s.WeChat.BaseURL,
	}
	add(order.GatewayWeChat, "LAPSE_WECHAT_", s.WeChat.Limits, w != wechat.Config{}, func() (gateway.Gateway, error) { return wechat.New(w) })

	for _, name := range slices.Sorted(maps.Keys(s.Gateways)) {
		if !gatewayName.MatchString(name) || name == order.NoGateway || s.Gateways[name] == nil {
			return nil, order.Invalid("Gateways", "%q needs a gateway that is not nil, and a name of up to 32 lower-case letters, digits, - and _ other than none", name)
		}
		add(name, "", s.HTTP.Limits, true, func() (gateway.Gateway, error) { return s.Gateways[name], nil })
	}
	if err == nil && s.Gateway != order.NoGateway && !slices.ContainsFunc(all, func(g closer.Gateway) bool { return g.Name == s.Gateway }) {
		err = order.Invalid("LAPSE_GATEWAY", "%q is not none, http, stripe, alipay or wechat", s.Gateway)
	}
	return all, err
}

func (a *App) gatewayNames() (names []string) {
	for _, g := range a.Gateways {
		names = append(names, g.Name)
	}
	return names
}

func howToConfigure(name string) string {
	switch name {
	case order.GatewayHTTP:
		return "; set LAPSE_GATEWAY_URL"
	case order.GatewayStripe, order.GatewayAlipay, order.GatewayWeChat:
		return "; set LAPSE_" + strings.ToUpper(name) + "_*"
	}
	return ""
}

// blameSetting turns an adapter's complaint about a field of its Config into one
// about the variable behind it.
func blameSetting(err error, prefix string) error {
	if bad, ok := errors.AsType[*order.Error](err); ok {
		return order.Invalid(prefix+strings.ToUpper(wordStart.ReplaceAllString(bad.Field, "${1}_$2")), "%s", bad.Message)
	}
	return err
}
