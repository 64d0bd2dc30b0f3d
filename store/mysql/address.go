package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/lapse/lapse/order"
)

// otherDriversOptions are the usual options of Connector/J and Doctrine that lapse can do
// without: it has its own time zone, encoding, time-outs and reconnecting.
var otherDriversOptions = strings.Fields(strings.ToLower(`
	allowMultiQueries allowPublicKeyRetrieval autoReconnect autoReconnectForPools cachePrepStmts characterEncoding
	characterSetResults connectionCollation connectionTimeZone connectTimeout createDatabaseIfNotExist failOverReadOnly
	forceConnectionTimeZoneToSession maxReconnects nullCatalogMeansCurrent nullDatabaseMeansCurrent prepStmtCacheSize
	prepStmtCacheSqlLimit rewriteBatchedStatements serverTimezone serverVersion socketTimeout tinyInt1isBit
	transformedBitIsBoolean useAffectedRows useInformationSchema useJDBCCompliantTimezoneShift useLegacyDatetimeCode
	useServerPrepStmts useUnicode zeroDateTimeBehavior`))

var (
	aboutTLS = regexp.MustCompile(`(?i)ssl|tls|certificate|keystore`)
	// tlsSwitch is an option that asks for TLS unless its value is one of switchedOff.
	tlsSwitch   = regexp.MustCompile(`(?i)^((use|require)?ssl|ssl[-_]?mode|verifyServerCertificate)$`)
	switchedOff = []string{"false", "no", "0", "disable", "disabled"}
	// notAVariable matches camelCase and hyphens, which server variables are not written with.
	notAVariable = regexp.MustCompile(`^[a-z][a-z0-9]*[A-Z][^_]*$|-`)
	// optionName tells an option from the rest of a password that was not percent-encoded.
	optionName = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
)

// parse keeps the text out of its errors, since it holds a password.
func parse(address string) (*mysql.Config, error) {
	dsn, user, err := toDSN(address)
	if err != nil {
		return nil, err
	}
	cfg, err := parseDSN(dsn)
	if err != nil {
		return nil, badAddress("is not a database address")
	}
	if user != nil {
		cfg.User = user.Username()
		cfg.Passwd, _ = user.Password()
	}
	if cfg.DBName == "" {
		return nil, badAddress("names no database")
	}
	if err = sortOptions(cfg); err == nil && cfg.User == "" && strings.HasPrefix(address, "jdbc:") {
		err = badAddress("names no user, which Spring keeps in a property of its own")
	}
	return cfg, err
}

func badAddress(what string) error {
	return order.Errorf(order.ErrInvalid, "%s; write mysql://user:pass@host:3306/db (with special characters percent-encoded), user:pass@tcp(host)/db, postgres://user:pass@host:5432/db or sqlite:PATH", what)
}

// toDSN turns a URL into the driver's DSN, and returns its user apart. An address that is no URL
// is taken for a DSN.
func toDSN(address string) (dsn string, user *url.Userinfo, _ error) {
	scheme, rest, isURL := strings.Cut(address, "://")
	switch name := strings.TrimPrefix(scheme, "jdbc:"); {
	case !isURL || strings.ContainsAny(name, ":@") && !jdbcScheme.MatchString(scheme):
		return address, nil, nil
	case name != "mysql" && name != "mariadb":
		return "", nil, badAddress("has the scheme " + scheme + ", which lapse does not support")
	}
	u, err := url.Parse("mysql://" + rest)
	if err != nil || u.Host == "" || u.Fragment != "" {
		return "", nil, badAddress("is not a valid URL")
	}
	// URL.Query would drop an option that it cannot read, which may be the one that asks for TLS.
	options, err := url.ParseQuery(u.RawQuery)
	switch {
	case strings.Contains(u.Path, "@"), u.User == nil && strings.Contains(rest, "@") && !options.Has("user"):
		// An @ after the host means that a / or ? in the password has cut it short.
		return "", nil, badAddress("is not a valid URL")
	case err != nil:
		return "", nil, badAddress("has a ; or a stray % among its options, which only & may separate")
	case strings.Contains(u.Host, ","):
		return "", nil, badAddress("names several hosts, and lapse takes only the primary")
	case u.Port() == "":
		u.Host += ":3306"
	}
	return "tcp(" + u.Host + ")/" + strings.TrimPrefix(u.EscapedPath(), "/") + "?" + options.Encode(), u.User, nil
}

// jdbcScheme includes those of wrappers and modes, such as jdbc:p6spy:mysql and jdbc:mysql:replication.
var jdbcScheme = regexp.MustCompile(`^jdbc(:[a-z0-9-]+)+$`)

// parseDSN guards against the driver, which panics on options that it has dropped.
func parseDSN(dsn string) (cfg *mysql.Config, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("an option is no longer supported")
		}
	}()
	return mysql.ParseDSN(dsn)
}

// sortOptions goes through the options that the driver does not know, which it would set as
// variables of the session. It takes out or refuses those that were written for another driver.
func sortOptions(cfg *mysql.Config) error {
	var forTLS, unknown []string
	for _, name := range slices.Sorted(maps.Keys(cfg.Params)) {
		switch value, lower := cfg.Params[name], strings.ToLower(name); {
		case name == "user" && cmp.Or(cfg.User, value) == value:
			cfg.User = value
		case name == "password" && cmp.Or(cfg.Passwd, value) == value:
			cfg.Passwd = value
		case name == "user", name == "password":
			return order.Errorf(order.ErrInvalid, "has one %s before the @ and another as an option; keep one", name)
		case slices.Contains(otherDriversOptions, lower), lower == "autocommit":
		case tlsSwitch.MatchString(name) && slices.Contains(switchedOff, strings.ToLower(value)):
		case strings.HasPrefix(name, "@"): // as in @user_variable or @@session.sql_mode
			continue
		case !optionName.MatchString(name):
			return badAddress("has an option that is not NAME=value")
		case aboutTLS.MatchString(name):
			forTLS = append(forTLS, name)
		case notAVariable.MatchString(name):
			unknown = append(unknown, name)
		default:
			continue
		}
		delete(cfg.Params, name)
	}
	switch {
	case forTLS != nil:
		// Drivers differ in whether these verify the server, or even insist on TLS, so none is translated.
		return order.Errorf(order.ErrInvalid, "asks for TLS in another driver's words; drop %s, and add tls=true to verify the server "+
			"(with LAPSE_DB_CA for a private CA), or tls=skip-verify only to encrypt", strings.Join(forTLS, ", "))
	case unknown != nil:
		return order.Errorf(order.ErrInvalid, "has options that lapse does not know; drop %s", strings.Join(unknown, ", "))
	}
	return nil
}

var errBadOption = order.Invalid("LAPSE_DB", "has an option that neither lapse nor the server takes; drop the one that the server names")

// blameOption explains an error of connecting that came from setting an option as a variable.
func blameOption(err error) error {
	if slices.Contains([]uint16{errSyntax, errUnknownVariable, errGlobalVariable, errVariableValue, errVariableType, errReadOnlyVariable}, numberOf(err)) {
		return fmt.Errorf("%w: %w", errBadOption, err)
	}
	return err
}
