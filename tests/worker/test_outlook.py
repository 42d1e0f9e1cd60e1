from support.rows import plan, point, row
from sweep.core.device import CARDS
from sweep.worker.outlook import Outlook


def test_without_a_length_a_point_of_less_work_predicts_one_of_more():
    small, large = (point("fp8_gemm/torch", m=m, k=4096, n=4096) for m in (512, 8192))
    for one in (small, large):
        del one.params["resolution"]
    outlook = Outlook(plan([large, small]), CARDS["cpu"].device, budget_s=2)

    assert "status" not in outlook.columns(large, "torch", {})
    assert "status" not in outlook.columns(small, "torch", {large.id: row(large, 9000)})
    columns = outlook.columns(large, "torch", {small.id: row(small, 900, backend="torch")})
    assert columns["status"] == "skipped"
    assert "from 900 ms at a smaller point" in columns["detail"]
