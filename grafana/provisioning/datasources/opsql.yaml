apiVersion: 1
datasources:
  - name: opsql
    uid: opsql
    type: opsql-datasource
    access: proxy
    url: http://127.0.0.1:8320
    secureJsonData:
      token: $OPSQL_TOKEN
