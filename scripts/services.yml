# What `make services` starts where there is a Docker engine. Docker picks the ports.
services:
  mysql:
    extends: {file: ../docker-compose.yml, service: mysql}
    command: [--max-connections=2000]
    restart: "no"
    environment:
      MYSQL_ROOT_PASSWORD: lapse-test
      MYSQL_RANDOM_ROOT_PASSWORD: ""
    ports: !override ["127.0.0.1::3306"]
  rabbitmq:
    extends: {file: ../docker-compose.yml, service: rabbitmq}
    restart: "no"
    environment:
      RABBITMQ_DEFAULT_PASS: lapse-test
    ports: !override ["127.0.0.1::5672", "127.0.0.1::15672"]
  redis:
    extends: {file: ../docker-compose.yml, service: redis}
    profiles: !reset []
    restart: "no"
    ports: !override ["127.0.0.1::6379"]

volumes:
  mysql:
  rabbitmq:
  redis:
