import java.sql.*;

/** Prints what Trino's JDBC driver gets, a row to a line. */
public class Jdbc {
    static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            for (String column : columns) System.out.print(rows.getObject(column) + "|");
            System.out.println();
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(arguments[0], "anyone", arguments[1])) {
            DatabaseMetaData about = connection.getMetaData();
            System.out.println(about.getUserName() + " " + about.getDatabaseMajorVersion());
            print(about.getCatalogs(), "TABLE_CAT");
            print(about.getSchemas("ledger", "def%"), "TABLE_SCHEM");
            print(about.getTables("ledger", "default", "lo%", new String[] {"TABLE"}), "TABLE_NAME");
            print(about.getColumns("ledger", "default", "logs", "%"), "COLUMN_NAME", "DATA_TYPE");
            print(about.getTableTypes(), "TABLE_TYPE");
            print(about.getPrimaryKeys("ledger", "default", "logs"), "COLUMN_NAME");
            print(about.getProcedures(null, null, "%"), "PROCEDURE_NAME");
            print(about.getUDTs(null, null, "%", null), "TYPE_NAME");
            System.out.println(about.getTypeInfo().next());

            PreparedStatement search = connection.prepareStatement("source=logs host=? n>=?");
            search.setString(1, "it's");
            search.setLong(2, 2);
            ResultSet rows = search.executeQuery();
            rows.next();
            System.out.println(rows.getTimestamp("ts").toInstant() + " " + rows.getArray("tags"));
            print(connection.createStatement().executeQuery("SELECT http, 1.50 AS d FROM logs LIMIT 1"), "http", "d");
            System.out.println(connection.prepareStatement("SELECT n FROM logs WHERE n = ?").getMetaData().getColumnTypeName(1));
            System.out.println(connection.createStatement().executeUpdate("CREATE TABLE copied AS SELECT n FROM logs"));

            Statement endless = connection.createStatement();
            Thread stopper = new Thread(() -> {
                try {
                    while (true) {
                        Thread.sleep(500);
                        endless.cancel();
                    }
                } catch (InterruptedException | SQLException done) {
                    return;
                }
            });
            stopper.setDaemon(true);
            stopper.start();
            try {
                endless.executeQuery(arguments[2]).next();
            } catch (SQLException stopped) {
                System.out.println("stopped");
            }
        }
    }
}
