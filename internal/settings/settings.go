// Package settings holds everything that can be configured, its defaults, and how
// it is read from the environment. It opens no connection.
package settings

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/order"
)

// Settings configures lapse. docs/settings.md says what each means, under the
// name of its variable.
type Settings struct {
	DB            string `envconfig:"LAPSE_DB"`
	DBCA          string `envconfig:"LAPSE_DB_CA"`
	DBConnections int    `envconfig:"LAPSE_DB_CONNECTIONS"`
	Migrate       bool   `envconfig:"LAPSE_MIGRATE"`
	Shop          string `envconfig:"LAPSE_SHOP"`

	AMQPURL        string        `envconfig:"LAPSE_AMQP_URL"`
	AMQPCA         string        `envconfig:"LAPSE_AMQP_CA"`
	Prefix         string        `envconfig:"LAPSE_PREFIX"`
	IntakeExchange string        `envconfig:"LAPSE_INTAKE_EXCHANGE"`
	IntakeKeys     []string      `envconfig:"LAPSE_INTAKE_KEYS"`
	IntakeWait     time.Duration `envconfig:"LAPSE_INTAKE_WAIT"`

	RedisURL       string   `envconfig:"LAPSE_REDIS_URL"`
	RedisShards    int      `envconfig:"LAPSE_REDIS_SHARDS"`
	RedisStream    string   `envconfig:"LAPSE_REDIS_STREAM"`
	FlashStockKey  string   `envconfig:"LAPSE_FLASH_STOCK_KEY"`
	FlashBuyersKey string   `envconfig:"LAPSE_FLASH_BUYERS_KEY"`
	CacheKeys      []string `envconfig:"LAPSE_CACHE_KEYS"`
	ExpiryKey      string   `envconfig:"LAPSE_EXPIRY_KEY"`

	Listen        string `envconfig:"LAPSE_LISTEN"`
	APIToken      string `envconfig:"LAPSE_API_TOKEN"`
	WebhookURL    string `envconfig:"LAPSE_WEBHOOK_URL"`
	WebhookSecret string `envconfig:"LAPSE_WEBHOOK_SECRET"`

	Timeout       time.Duration `envconfig:"LAPSE_TIMEOUT"`
	SweepInterval time.Duration `envconfig:"LAPSE_SWEEP_INTERVAL"`
	HoldLimit     time.Duration `envconfig:"LAPSE_HOLD_LIMIT"`
	RetryMax      time.Duration `envconfig:"LAPSE_RETRY_MAX"`
	OrderWait     time.Duration `envconfig:"LAPSE_ORDER_WAIT"`
	CloseBlind    bool          `envconfig:"LAPSE_CLOSE_BLIND"`
	AutoRefund    bool          `envconfig:"LAPSE_AUTO_REFUND"`

	Gateway string `envconfig:"LAPSE_GATEWAY"`
	// The fields of these have no envconfig tag, because envconfig would also
	// look a tag up without its prefix, and find some other program's TIMEOUT.
	HTTP   HTTPGateway `envconfig:"LAPSE_GATEWAY"`
	Stripe Stripe      `envconfig:"LAPSE_STRIPE"`
	Alipay Alipay      `envconfig:"LAPSE_ALIPAY"`
	WeChat WeChat      `envconfig:"LAPSE_WECHAT"`

	LogLevel  slog.Level `envconfig:"LAPSE_LOG_LEVEL"`
	LogFormat string     `envconfig:"LAPSE_LOG_FORMAT"`

	// Gateways are a Go program's own, by name. They have HTTP's limits.
	Gateways map[string]gateway.Gateway `ignored:"true"`
	// Logger defaults to one on standard error, by LogLevel and LogFormat.
	Logger *slog.Logger `ignored:"true"`
	// Registry defaults to a new one.
	Registry *prometheus.Registry `ignored:"true"`
}

// Limits bounds one instance's calls to a gateway.
type Limits struct {
	Timeout     time.Duration
	Concurrency int
	Rate        float64 // calls a second; 0 is no limit
}

// HTTPGateway configures the gateway named http.
type HTTPGateway struct {
	URL    string
	Secret string
	Limits
}

// Stripe configures the gateway named stripe.
type Stripe struct {
	SecretKey     string `split_words:"true"`
	WebhookSecret string `split_words:"true"`
	BaseURL       string `split_words:"true"`
	Limits
}

// Alipay configures the gateway named alipay.
type Alipay struct {
	AppID      string `split_words:"true"`
	SellerID   string `split_words:"true"`
	PrivateKey string `split_words:"true"`
	PublicKey  string `split_words:"true"`
	BaseURL    string `split_words:"true"`
	Limits
}

// WeChat configures the gateway named wechat.
type WeChat struct {
	MchID       string `split_words:"true"`
	AppID       string `split_words:"true"`
	SerialNo    string `split_words:"true"`
	PrivateKey  string `split_words:"true"`
	Apiv3Key    string `split_words:"true"`
	PublicKeyID string `split_words:"true"`
	PublicKey   string `split_words:"true"`
	BaseURL     string `split_words:"true"`
	Limits
}

// Defaults returns the settings of a lapse that is told nothing.
func Defaults() Settings {
	limits := func(concurrency int, rate float64) Limits {
		return Limits{Timeout: 5 * time.Second, Concurrency: concurrency, Rate: rate}
	}
	return Settings{
		DB: "sqlite:lapse.db", DBConnections: 16, Migrate: true,
		Prefix: "lapse", IntakeWait: time.Minute, RedisShards: 4,
		Listen:  "127.0.0.1:8080",
		Timeout: 15 * time.Minute, SweepInterval: time.Minute, HoldLimit: time.Hour, RetryMax: time.Minute, OrderWait: 30 * time.Minute,
		Gateway: order.NoGateway,
		HTTP:    HTTPGateway{Limits: limits(32, 500)},
		// One call to Stripe is up to three requests, and its test mode allows 25 a second.
		Stripe:    Stripe{Limits: limits(8, 8)},
		Alipay:    Alipay{Limits: limits(16, 30)},
		WeChat:    WeChat{Limits: limits(16, 30)},
		LogFormat: "text",
	}
}
