package mysql

import (
	"errors"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/lapse/lapse/internal/testkit/testenv"
	"github.com/lapse/lapse/order"
	"github.com/lapse/lapse/store/sqlstore"
)

const javaOptions = "useUnicode=true&characterEncoding=utf8&zeroDateTimeBehavior=convertToNull&useSSL=false&serverTimezone=GMT%2B8&allowPublicKeyRetrieval=true"

func TestPastedAddressMeansTheSameAsAPlainOne(t *testing.T) {
	for _, address := range []string{
		"jdbc:mysql://h/db?" + javaOptions + "&user=u&password=p@ss",
		"jdbc:mariadb://u:p%40ss@h:3306/db?sslMode=DISABLED",
		"mysql://u:p%40ss@h/db?serverVersion=8.0&charset=utf8mb4",
		"u:p@ss@tcp(h)/db?" + javaOptions,
	} {
		cfg, err := parse(address)
		if err != nil || cfg.User != "u" || cfg.Passwd != "p@ss" || cfg.Addr != "h:3306" || cfg.DBName != "db" || len(cfg.Params) != 0 || cfg.TLS != nil {
			t.Errorf("%s: got %+v, %v", address, cfg, err)
		}
	}
}

func TestDriversOwnOptionsAndVariablesPassThrough(t *testing.T) {
	cfg, err := parse("mysql://u:p@h/db?tls=true&useSSL=false&sql_mode=ANSI&SQL_SAFE_UPDATES=0&autoCommit=1")
	if err != nil || cfg.TLS == nil || !reflect.DeepEqual(cfg.Params, map[string]string{"sql_mode": "ANSI", "SQL_SAFE_UPDATES": "0"}) {
		t.Errorf("got %+v, %v", cfg, err)
	}
}

func TestOptionThatCannotBeHonouredIsNamed(t *testing.T) {
	const start = "jdbc:mysql://u:hunter2@h/db?"
	for address, want := range map[string]string{
		start + "useSSL=true":                                   "drop useSSL, and add tls=true",
		start + "useSSL=false&requireSSL=true":                  "drop requireSSL,",
		start + "sslMode=VERIFY_IDENTITY":                       "drop sslMode,",
		start + "ssl-mode=REQUIRED&sslca=ca.pem":                "drop ssl-mode, sslca,",
		start + "ssl":                                           "drop ssl,",
		start + "trustCertificateKeyStorePassword=hunter2":      "drop trustCertificateKeyStorePassword,",
		start + "useUnicode=true&amp;useSSL=true":               "only & may separate",
		start + "sessionVariables=a=1&queryInterceptors=x":      "drop queryInterceptors, sessionVariables",
		"jdbc:mysql://h/db?useSSL=false":                        "names no user",
		"jdbc:mysql://h/db;user=u;password=hunter2":             "names no user",
		start + "password=other":                                "keep one",
		"jdbc:mysql://a:3306,b:3306/db?user=u&password=hunter2": "several hosts",
		"jdbc:mysql:replication://a/db?user=u&password=hunter2": "scheme jdbc:mysql:replication",
		"jdbc:sqlserver://h/db?user=u&password=hunter2":         "scheme jdbc:sqlserver",
	} {
		if _, err := parse(address); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}

func TestServerTakesAJDBCAddressOrItsRefusalNamesTheOption(t *testing.T) {
	server, err := url.Parse(testenv.MySQL(t))
	if err != nil {
		t.Fatal(err)
	}
	password, _ := server.User.Password()
	login := url.Values{"user": {server.User.Username()}, "password": {password}}
	for option, refusal := range map[string]string{javaOptions: "", "reconnect=true": "'reconnect'", "sql_mode=loose": "'sql_mode'", "schema=a%20b": "schema"} {
		d, err := New("jdbc:mysql://"+server.Host+server.Path+"?"+login.Encode()+"&"+option, nil)
		if err != nil {
			t.Fatal(err)
		}
		db, err := sqlstore.Connect(t.Context(), d)
		if err == nil {
			db.Close()
		}
		named := errors.Is(err, order.ErrInvalid) && strings.Contains(err.Error(), refusal) && !sqlstore.Passing(d, err)
		if refusal == "" && err != nil || refusal != "" && !named {
			t.Errorf("%s: got %v", option, err)
		}
	}
}
